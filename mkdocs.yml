# `make docs` builds the manual into build/site. It fetches nothing, neither then nor when it is read.
site_name: TFPnP
site_description: Plug-and-play reconstruction that tunes itself
site_dir: build/site
use_directory_urls: false # So that the pages open from disk too.
strict: true

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - The method: method.md
      - Glossary: glossary.md
  - Reconstruct:
      - Scans: reconstructing.md
      - Tomography: ct.md
      - Phase retrieval: phase_retrieval.md
      - Single photons: single_photon.md
      - Trusting an image: trust.md
      - File formats: formats.md
      - Calibration: calibration.md
      - Radial and spiral MRI: noncartesian.md
      - Solvers: solvers.md
      - D-GEC: dgec.md
      - Denoisers: denoisers.md
  - Train and evaluate:
      - Training: training.md
      - Evaluation: evaluation.md
      - Environment: environment.md
      - Diagnostics: diagnostics.md
      - GPU: gpu.md
      - Cluster: cluster.md
  - Bring your own:
      - Overview: extending/index.md
      - Operator: extending/operator.md
      - Modality: extending/modality.md
      - Solver: extending/solver.md
      - Denoiser: extending/denoiser.md
      - Controller: extending/controller.md
      - Agent: extending/agent.md
  - Performance:
      - Results: results.md
      - Speed: speed.md
      - Model cards: tfpnp/assets/MODEL_CARDS.md
  - Reference:
      - Settings: settings.md
      - Python API:
          - Reconstructing and solving: api/index.md
          - Operators and modalities: api/physics.md
          - Solvers: api/solvers.md
          - Denoisers: api/denoisers.md
          - Controllers: api/controllers.md
          - Training and evaluation: api/experiments.md
      - Development: development.md
      - Changelog: CHANGELOG.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - tools/manual/equations.py
  - tools/manual/settings_tables.py
  - tools/manual/outside_files.py

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [theme/manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/layout] # The installed layout, in which agents/ and envs/ are inside tfpnp/.
          options:
            allow_inspection: false
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 2
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
