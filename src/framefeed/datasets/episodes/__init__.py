"""Episodes: tables with a row for each time step, beside the cameras that filmed them."""
