load_from:
  - python_module:
      module_name: voice_eval_pipeline.definitions
      location_name: voice_eval
