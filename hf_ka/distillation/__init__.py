"""What one training learns from: the method, its weights, its pairs and its soft targets."""
