site_name: texels
theme: readthedocs
strict: true
nav:
  - index.md
  - Core: [textures.md, bits.md, kernels.md]
  - Tools: [telemetry.md, timestamps.md, modem.md, orbits.md, fluid.md]
  - Ecosystem: [frameworks.md, clusters.md]
  - speed.md
  - reference.md
  - Contributing: [architecture.md, language.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warnings: false }
            heading_level: 3
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
