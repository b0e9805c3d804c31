site_name: separatrix
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/site_hooks.py]  # the home page, the navigation and the reference
exclude_docs: |
  site_hooks.py
  __pycache__/
not_in_nav: /files/
watch: [README.md, src]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # so that the pages fetch nothing
  navigation_depth: 2
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub makes, so that each link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # a parameter need not repeat its type
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
