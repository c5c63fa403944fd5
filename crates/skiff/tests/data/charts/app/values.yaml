secret: settings
test: wget app
