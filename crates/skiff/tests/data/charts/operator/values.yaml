hookVerb: create
image: operator:1
