"""The hooks that features.py times."""

import pandas as pd


def sign(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(text=rows["text"].str.replace("Sent from my phone", ""))


def is_short(rows: pd.DataFrame) -> pd.Series[bool]:
    return rows["text"].str.len() < 100_000
