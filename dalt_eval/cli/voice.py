from dalt_eval.cli.parsing import App

app = App()
