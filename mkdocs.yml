site_name: onlinesvdd
theme:
  name: mkdocs
  highlightjs: false
strict: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - detectors.md
  - monitoring.md
  - change-detection.md
  - command-line.md
  - models.md
  - formulations.md
  - ellipsoids.md
  - storage.md
  - scaling-out.md
  - benchmarks.md
  - sweep.md
  - quality.md
  - solver.md
  - architecture.md
  - reference.md
