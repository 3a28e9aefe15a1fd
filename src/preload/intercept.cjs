// Lets a spare wrap a function for a while, and leave no trace of that.
"use strict";

/**
 * Has `handler` take the calls of `owner[name]`, until the function that is returned is called.
 * @param {any} owner @param {string} name @param {(call: (args: any[]) => any, args: any[]) => any} handler
 */
exports.intercept = (owner, name, handler) => {
  const original = owner[name];
  let isActive = true;
  const proxy = new Proxy(original, {
    apply: (target, self, args) =>
      isActive ? handler((given) => target.apply(self, given), args) : target.apply(self, args),
  });
  owner[name] = proxy;
  return () => {
    isActive = false;
    // A dependency may have wrapped it in turn.
    if (owner[name] === proxy) owner[name] = original;
  };
};
