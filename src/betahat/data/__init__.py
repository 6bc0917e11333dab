"""Variants, genotypes, cohorts, studies and LD, and how they are aligned."""
