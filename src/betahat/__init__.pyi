from betahat.data.cohort import Cohort as Cohort
from betahat.data.genotypes import Genotypes as Genotypes
from betahat.data.ld import LD as LD
from betahat.data.study import Study as Study
from betahat.errors import InputError as InputError

__version__: str
