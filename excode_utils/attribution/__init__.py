"""Word attribution: LIME, SHAP and the methods that they are compared with."""
