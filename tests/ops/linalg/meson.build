# The recipes of docs/science.md, as they stand there. Its first block is a whole program, which CI runs by itself.
recipes = ''
foreach rest : fs.read('../../../docs/science.md').split('```c\n')
  block = rest.split('```')[0]
  if block.startswith('/*')
    recipes += block
  endif
endforeach
suites += {
  'science': [files('science.c'), configure_file(input: 'recipes.c.in', output: 'recipes.c', configuration: {'RECIPES': recipes})],
}
