site_name: voxops
site_description: Point-cloud and sparse-voxel operators for PyTorch and LibTorch
site_dir: build/site
use_directory_urls: false  # The pages then open from the disk, with no server.

nav:
  - Home: index.md
  - Concepts: guide/concepts.md
  - Guides:
      - guide/install.md
      - guide/scans.md
      - guide/operators.md
      - guide/sparse.md
      - guide/convolution.md
      - guide/networks.md
      - guide/boxes.md
      - guide/regions.md
      - guide/points.md
      - guide/gather.md
      - guide/guarantees.md
      - guide/benchmarks.md
  - Frameworks:
      - frameworks/hook.md
      - frameworks/mmdetection3d.md
      - frameworks/openpcdet.md
      - frameworks/pointcept.md
  - Migration:
      - migrating/spconv.md
      - migrating/minkowski.md
      - migrating/mmcv.md
  - Deployment:
      - guide/deployment.md
      - guide/cpp.md
  - Reference:
      - reference/index.md
      - reference/voxels.md
      - reference/tensors.md
      - reference/sparse.md
      - reference/nn.md
      - reference/boxes.md
      - reference/points.md
      - reference/runtime.md
  - Internals:
      - internals/architecture.md
      - internals/adding-a-backend.md
      - repository/CONTRIBUTING.md
  - Changelog: repository/CHANGELOG.md

# docs/site/hooks.py makes the pages under repository/ from the files that the manual links to.
hooks: [docs/site/hooks.py]
not_in_nav: /repository/
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/cube-outline
  features: [content.code.copy, navigation.footer, navigation.indexes]
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [bindings/python]
          options:
            allow_inspection: false  # The docstrings are read from the source.
            docstring_options:
              returns_multiple_items: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_labels: false
            show_overloads: false
            separate_signature: true
            show_root_heading: true
            show_source: false
