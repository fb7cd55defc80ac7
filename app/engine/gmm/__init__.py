"""Gaussian mixture models (GMMs): statistics, EM, the UBM, MAP adaptation and channel compensation."""
