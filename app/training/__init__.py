"""Model training and calibration, one module per trained component. Serving never imports this package."""
