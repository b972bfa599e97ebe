# Every figure is a ratio of sums over all replicas, and describes a model version's latest traffic:
# the shortest window that holds enough images, or labels. docs/monitoring.md lists the results.
groups:
  - name: calclip
    rules:
      # The counters under one name, so that each window is one rule.
      - record: calclip:counter:total
        labels: {kind: drift}
        expr: label_replace({__name__=~"calclip_drift_.+_total"}, "counter", "$1", "__name__", "calclip_(.+)_total")
      - record: calclip:counter:total
        labels: {kind: feedback}
        expr: |
          label_replace({__name__=~"calclip_feedback.*_total", default!="false"},
            "counter", "$1", "__name__", "calclip_(.+)_total")

      # Not increase(), which extrapolates and misses what came before a series' first scrape. These
      # counters never reset (a restart has another `run` label), so a difference is exact.
      - record: calclip:counter:window
        labels: {window: 10s}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[10s]) - last_over_time(calclip:counter:total[1h] offset 10s)
            or last_over_time(calclip:counter:total[10s]))
      - record: calclip:counter:window
        labels: {window: 30s}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[30s]) - last_over_time(calclip:counter:total[1h] offset 30s)
            or last_over_time(calclip:counter:total[30s]))
      - record: calclip:counter:window
        labels: {window: 2m}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[2m]) - last_over_time(calclip:counter:total[1h] offset 2m)
            or last_over_time(calclip:counter:total[2m]))
      - record: calclip:counter:window
        labels: {window: 10m}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[10m]) - last_over_time(calclip:counter:total[1h] offset 10m)
            or last_over_time(calclip:counter:total[10m]))
      - record: calclip:counter:window
        labels: {window: 1h}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[1h]) - last_over_time(calclip:counter:total[1h] offset 1h)
            or last_over_time(calclip:counter:total[1h]))

      - record: calclip:samples:window
        expr: sum by (model, version, kind, window) (calclip:counter:window{counter=~"drift_images|feedback"})
      # The gates. A perfectly calibrated model shows an ECE of about 0.11 on 50 labels, and 0.056 on 200.
      - record: calclip:samples:enough
        expr: calclip:samples:window{kind="drift"} >= 100 or calclip:samples:window{kind="feedback"} >= 200
      # The day comes after the others as it is up to a minute old. With too few samples: the last hour.
      - record: calclip:counter:latest
        expr: |
          sum without (window) (calclip:counter:window and on (model, version, kind, window) (
            bottomk by (model, version, kind) (1, calclip:samples:enough{window!="1d"})
            or on (model, version, kind) calclip:samples:enough
            or on (model, version, kind) calclip:samples:window{window="1h"} > 0))

      - record: calclip:reference:max
        expr: max by (model, version, statistic) (calclip_reference)

      # With labels.
      - record: calclip:measured:labels
        expr: sum by (model, version) (calclip:counter:latest{counter="feedback"})
      - record: calclip:measured:strangers
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="feedback_strangers"})
          / calclip:measured:labels
      # Accuracy is of the images that have a class, as the reference's is.
      - record: calclip:measured:members
        expr: |
          calclip:measured:labels - sum by (model, version) (calclip:counter:latest{counter="feedback_strangers"})
          or calclip:measured:labels
      - record: calclip:measured:accuracy
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="feedback_correct"})
          / (calclip:measured:members > 0)
      - record: calclip:measured:decided_error
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="feedback_decided_wrong"})
          / (sum by (model, version) (calclip:counter:latest{counter="feedback_decided"}) > 0)
      - record: calclip:measured:ece
        expr: |
          sum by (model, version) (abs(
            calclip:counter:latest{counter="feedback_correct"}
            - ignoring (counter) calclip:counter:latest{counter="feedback_confidence"}))
          / calclip:measured:labels
      # The mean ECE of a perfectly calibrated model on these labels: a bin of n labels with mean
      # confidence p is off by sqrt(2 n p (1 - p) / pi).
      - record: calclip:measured:noise_floor
        expr: |
          sum by (model, version) (sqrt(2 / pi() * clamp_min(
            calclip:counter:latest{counter="feedback_confidence"}
            - ignoring (counter) calclip:counter:latest{counter="feedback_confidence"} ^ 2
              / ignoring (counter) (calclip:counter:latest{counter="feedback"} > 0), 0)))
          / calclip:measured:labels

      # Without labels.
      - record: calclip:drift:images
        expr: sum by (model, version) (calclip:counter:latest{counter="drift_images"})
      - record: calclip:drift:decided
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="drift_decided"})
          / calclip:drift:images
      - record: calclip:drift:strangers
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="drift_strangers"})
          / calclip:drift:images
      # The reference holds no strangers, so they are taken out of the mean first probability, each image by its
      # none_of_these. But no more than the adapter expects: drifting images also look like strangers.
      - record: calclip:drift:foreseen_part
        expr: |
          clamp_max(calclip:reference:max{statistic="strangers"} / on (model, version) (calclip:drift:strangers > 0), 1)
      - record: calclip:drift:confidence
        expr: |
          (
            sum by (model, version) (calclip:counter:latest{counter="drift_confidence"})
            - calclip:drift:foreseen_part
              * sum by (model, version) (calclip:counter:latest{counter="drift_stranger_confidence"})
          ) / (calclip:drift:images * (1 - calclip:drift:foreseen_part * calclip:drift:strangers))
          or sum by (model, version) (calclip:counter:latest{counter="drift_confidence"}) / calclip:drift:images
      - record: calclip:drift:unfamiliar
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="drift_unfamiliar"})
          / calclip:drift:images
      - record: calclip:drift:disagreement
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="drift_disagreements"})
          / calclip:drift:images
      - record: calclip:drift:range_ratio
        expr: |
          sum by (model, version) (calclip:counter:latest{counter="drift_adapted_range"})
          / sum by (model, version) (calclip:counter:latest{counter="drift_zero_shot_range"})
      - record: calclip:drift:confidence_drop
        expr: calclip:reference:max{statistic="confidence"} - on (model, version) calclip:drift:confidence
      - record: calclip:drift:estimated_accuracy
        expr: |
          clamp(calclip:reference:max{statistic="accuracy"} - on (model, version) calclip:drift:confidence_drop, 0, 1)
      - record: calclip:drift:class_share
        expr: |
          sum by (model, version, class) (calclip:counter:latest{counter="drift_class"})
          / on (model, version) group_left calclip:drift:images
      # Total variation: the share of images that would have to change class to give the reference's mix.
      - record: calclip:drift:class_shift
        expr: |
          sum by (model, version) (abs(
            calclip:drift:class_share - max by (model, version, class) (calclip_reference_class_share))) / 2

  - name: calclip-day
    interval: 1m
    rules:
      - record: calclip:counter:window
        labels: {window: 1d}
        expr: |
          sum by (model, version, kind, counter, bin, class) (
            last_over_time(calclip:counter:total[1d]) - last_over_time(calclip:counter:total[1h] offset 1d)
            or last_over_time(calclip:counter:total[1d]))
