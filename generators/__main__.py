from generators.outputs import files

for path, text in files().items():
    path.write_text(text, encoding="utf-8")
