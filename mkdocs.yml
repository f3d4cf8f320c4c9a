site_name: s2sgrad
theme: readthedocs
exclude_docs: "*.py"
validation:
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - from-jax-or-pytorch.md
  - Guides: [packages.md, higher-order.md, sparse.md, rules.md, nn.md, debugging.md, performance.md, cuda.md, cuda-code.md, numba.md, deployment.md]
  - Reference: [reference.md, supported.md, semantics.md, api.md]
  - Internals: [architecture.md, contributing.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: public
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
