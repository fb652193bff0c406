// The `everything` server would listen on every interface.
const net = require('net');
const original = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ready) {
  return original.call(this, { port: Number(port), host: '127.0.0.1' }, ready);
};
