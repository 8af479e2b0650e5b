"""The dataset card and the HTML report."""
