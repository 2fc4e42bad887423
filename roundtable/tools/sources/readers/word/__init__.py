"""Word documents. The libraries for them give stored text: no list numbers, equations, symbols or style rules."""
