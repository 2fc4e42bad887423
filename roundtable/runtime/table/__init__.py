"""The table as a program: it joins the workflow's steps to the journal, the models and the tools."""
