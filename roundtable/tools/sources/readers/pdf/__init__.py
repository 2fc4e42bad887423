"""PDF files. PDFium finds the characters, and these modules work out what a person makes of them."""
