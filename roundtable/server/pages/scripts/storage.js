// The browser's storage may be full or switched off, and the pages must work all the same.

const guarded = (name) => (use) => {
  try {
    return use(window[name]);
  } catch {
    return null;
  }
};

export const withLocalStorage = guarded("localStorage");
export const withSessionStorage = guarded("sessionStorage");
