"""From bytes to blocks of numbers, in bounded memory.

`source` cuts a file or a pipe into blocks of cells, through `jsonlines`, or `layout` and
`delimited`. `table` gives each column its role, and turns the cells into `numbers` and `times`.
"""
