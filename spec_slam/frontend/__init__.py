"""Frame in; pose, covariance and state out; sometimes a keyframe."""
