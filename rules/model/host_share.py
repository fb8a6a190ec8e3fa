"""A `--cut` leaves most of the model's multiply-adds or weights to the host.

The first part builds, but an engine of it speeds up little. Cut later, or use `--nms` where a detector's
post-processing is what stands in the way. `check` without `--cut` suggests the latest cut that works.
"""

ID = "host-share"
