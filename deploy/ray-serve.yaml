# calclip on Ray Serve; see docs/scaling.md.
proxy_location: EveryNode
http_options:
  host: 127.0.0.1 # 0.0.0.0 for other machines; set CALCLIP_API_KEY first
  port: 8000
  keep_alive_timeout_s: 75
logging_config:
  enable_access_log: false

applications:
  - name: calclip
    import_path: calclip_service.cluster:build
    args:
      backbone: [ViT-B-32/openai]
      precision: auto
      # adapters: /mnt/adapters # the same folder on every node
    deployments:
      - name: calclip
        ray_actor_options:
          num_cpus: 2 # also PyTorch's threads
          num_gpus: 0 # 1 for a GPU each, 0.5 for two replicas on one
        autoscaling_config:
          min_replicas: 1 # 2 or more to outlive a node
          max_replicas: 8
          target_ongoing_requests: 8 # one batch on a CPU; try 64 on a GPU
          upscale_delay_s: 15
          downscale_delay_s: 600
        # Above a replica's own queue of 256, so that it refuses the excess itself and scrapes get through.
        max_ongoing_requests: 320
        max_queued_requests: 256
        graceful_shutdown_timeout_s: 25
        logging_config:
          enable_access_log: false
