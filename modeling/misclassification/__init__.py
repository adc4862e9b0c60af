"""Record-level misclassification models (Adjei, O'Hara, Koch & Finstad)."""
