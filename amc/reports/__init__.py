"""Reports on runs: a page for the browser, and figures and tables for a paper."""
