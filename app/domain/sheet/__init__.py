"""A merchant's sheet of sales: from the text of a CSV file to terms, or to faults that name their cell."""
