"""Run the asv suite on any commit in the present environment, compare commits, and write the docs' tables."""
