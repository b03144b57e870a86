site_name: jaxneuro
theme: readthedocs
strict: true
nav:
  - Start here: index.md
  - Which method?: choosing.md
  - Models:
      - problems.md
      - hopfield.md
      - black-box.md
      - layers.md
      - maps.md
      - flows.md
      - series.md
      - rbf.md
      - swarms.md
      - control.md
      - fuzzy.md
  - Using it:
      - jax.md
      - sweeps.md
      - limits.md
  - Reference:
      - papers.md
      - benchmarks.md
      - architecture.md
      - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            docstring_options: { warnings: false }
