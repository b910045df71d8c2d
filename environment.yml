# In this directory: conda env create -f environment.yml
# Versions are pinned in constraints.txt only. The remaining dependencies come from pyproject.toml.
name: excode-mixed
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - gensim  # PyPI has no wheel for Python 3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - jupyterlab
      - papermill
      - transformers
      - torch
      - lime
      - shap
      - matplotlib
      - pandas
      - nbval
      - --editable .[dev]
