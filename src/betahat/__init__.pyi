from betahat.analyses.cojo import cojo as cojo
from betahat.analyses.gwas import gwas as gwas
from betahat.analyses.ld import build_ld as build_ld
from betahat.analyses.ldsc import ldsc as ldsc
from betahat.analyses.region import region as region
from betahat.analyses.simulate import Design as Design
from betahat.analyses.simulate import StudyDesign as StudyDesign
from betahat.analyses.simulate import simulate as simulate
from betahat.data.cohort import Cohort as Cohort
from betahat.data.genotypes import Genotypes as Genotypes
from betahat.data.ld import LD as LD
from betahat.data.study import Study as Study
from betahat.errors import InputError as InputError
from betahat.formats.genes import read_genes as read_genes
from betahat.formats.genotypes import read_genotypes as read_genotypes
from betahat.formats.ld_folder import read_ld as read_ld
from betahat.formats.ld_folder import write_ld as write_ld
from betahat.formats.ld_import import import_ld as import_ld
from betahat.formats.maps import read_map as read_map
from betahat.formats.plink import write_bed as write_bed
from betahat.report.cojo_page import plot_cojo as plot_cojo
from betahat.report.ldsc_page import plot_ldsc as plot_ldsc
from betahat.report.region_page import plot_regions as plot_regions

__version__: str
