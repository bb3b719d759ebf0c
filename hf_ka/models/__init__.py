"""Loading and running models; the one place that knows Marian from T5 from M2M100."""
