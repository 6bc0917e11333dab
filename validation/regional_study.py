"""A large study of one region must neither add loci elsewhere nor take them away.

UK Biobank's height on chromosome 22 is fitted alone, and with the study of Yengo et al. (2022) below 20 Mb. The data
are read from the folder named by BETAHAT_DATA. One fit's count of loci varies by about 2 with the seed.
"""

import sys

from realistic import DATA
from scoring import Results, arguments

import betahat

FILES = "height_ukb_chr22.fastGWA.gz", "height_yengo2022_eur_chr22_part.txt.gz"
REGION_END = 20_000_000
OPTIONS = betahat.FitOptions(chains=2, max_iterations=500)


def main():
    given = arguments(__doc__, 8)
    ld = betahat.build_ld(betahat.read_genotypes(DATA / "1kg_eur378/chr22"))
    studies = [betahat.read_study(DATA / "sumstats" / name) for name in FILES]
    results = Results()
    for seed in range(given.first, given.first + given.seeds):
        for name, fitted in {"alone": studies[:1], "both": studies}.items():
            loci = betahat.fit(None, fitted, ld, seed=seed, options=OPTIONS).loci
            results.add("height", name, seed, {"loci": (loci["start"] > REGION_END).sum()})
    results.show()
    alone, both = (results.of("height", name)["loci"].mean() for name in ("alone", "both"))
    results.check("loci that the regional study adds elsewhere", both - alone, -3, 3)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
