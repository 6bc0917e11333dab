from betahat.analyses.gwas import gwas as gwas
from betahat.data.cohort import Cohort as Cohort
from betahat.data.genotypes import Genotypes as Genotypes
from betahat.data.ld import LD as LD
from betahat.data.study import Study as Study
from betahat.errors import InputError as InputError
from betahat.formats.genotypes import read_genotypes as read_genotypes
from betahat.formats.plink import write_bed as write_bed

__version__: str
