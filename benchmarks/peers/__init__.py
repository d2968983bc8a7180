"""What training is measured against. Each peer offers `train(recipe, seeds)` and imports no fastcart."""
