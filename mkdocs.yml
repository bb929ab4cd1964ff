site_name: texels
theme: readthedocs
strict: true
exclude_docs: "*.py"
nav:
  - index.md
  - Grids: [textures.md, filters.md, images.md, frameworks.md]
  - Bits: [bits.md, timestamps.md]
  - Telemetry: [telemetry.md, plans.md, xtce.md, downlink.md, live.md, findings.md, encoding.md]
  - Radio:
      - modem.md
      - modem-profiles.md
      - modem-receiver.md
      - modem-constellations.md
      - modem-error-rates.md
      - modem-files.md
      - coding.md
  - Orbits:
      - orbits.md
      - orbits-equilibria.md
      - orbits-tracing.md
      - orbits-collisions.md
      - orbits-3d.md
      - orbits-results.md
      - orbits-validation.md
      - orbits-speed.md
  - Fluid flow:
      - fluid.md
      - fluid-bodies.md
      - fluid-scalars.md
      - fluid-scenes.md
      - fluid-advection.md
      - fluid-validation.md
  - For every tool: [kernels.md, devices.md, clusters.md, speed.md, reference.md, changelog.md]
  - Contributing: [architecture.md, language.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warnings: false }
            extensions: [docs/fence_examples.py]
            filters: ["!^_"]
            heading_level: 3
            show_if_no_docstring: true
            show_bases: false
            show_root_full_path: true
            show_root_members_full_path: true
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
