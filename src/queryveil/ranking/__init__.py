"""Ordering rows with the whole query. Ranking is pure: it reads no store and sends nothing."""

from queryveil.ranking.candidates import Candidates, Scored
from queryveil.ranking.ranker import RANKS, Page, Ranking, report_shortfalls

__all__ = ["RANKS", "Candidates", "Page", "Ranking", "Scored", "report_shortfalls"]
