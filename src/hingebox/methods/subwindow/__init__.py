"""Localisation by structured regression and subwindow search (Blaschko and Lampert 2008)."""
