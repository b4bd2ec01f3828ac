package export

// EscapedCells is the key of [mpat.Stats.Counts] for the cells of a CSV file that look like formulas.
const EscapedCells = "cells given an apostrophe, so that spreadsheets do not run them"
