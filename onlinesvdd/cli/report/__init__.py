"""The HTML report: `traces` thins the rows as they pass, and `page` writes them out."""
