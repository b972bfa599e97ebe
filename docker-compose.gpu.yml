# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  calclip:
    environment:
      CALCLIP_DEVICE: ${CALCLIP_DEVICE:-cuda} # not auto: a missing GPU should stop the start
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
