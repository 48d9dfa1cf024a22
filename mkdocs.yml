site_name: tritonops
site_dir: build/site
use_directory_urls: false  # so that the pages open from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # it would come from another host
  navigation_depth: 2
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            force_inspection: true  # factories make many of the functions
            extensions: [docs/reference/extension.py]
            preload_modules: [tritonops]  # frontend.nn has two of its classes
            docstring_style: null
            filters: public
            merge_init_into_class: true
            separate_signature: true
            line_length: 100
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_toc_entry: false
            show_source: false

nav:
  - Start: index.md
  - Install: install.md
  - Arrays:
      - laziness.md
      - gradients.md
      - control.md
      - running.md
      - errors.md
      - arrays.md
      - state.md
      - distributed.md
      - functions.md
      - differences.md
  - With PyTorch:
      - pytorch.md
      - modules.md
  - Kernel families:
      - dense.md
      - sparse.md
      - outputs.md
      - pooling.md
      - loops.md
      - selective.md
      - gru.md
      - ctc.md
      - decoding.md
      - alignment.md
      - transducer.md
      - images.md
      - rows.md
  - Speed:
      - performance.md
      - benchmarks.md
  - Extending:
      - plugins.md
      - architecture.md
  - API reference:
      - reference/index.md
      - reference/frontend.md
      - reference/frontend.benchmark.md
      - reference/frontend.distributed.md
      - reference/frontend.nn.md
      - reference/frontend.random.md
      - reference/frontend.testing.md
      - reference/tritonops.md
      - reference/tritonops.nn.md
