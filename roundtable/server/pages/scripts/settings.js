// What the server wrote into the page, and what the browser stores for this user.

// Where the app is mounted, who is logged in, and the reports' wording.
export const { root, me, pageUser, csrf, words } = JSON.parse(document.getElementById("settings").textContent);

// A prefix for what this user's tabs share, since other users and other mounts may have the same origin.
export const storagePrefix = `roundtable:${JSON.stringify([root, me?.tenant_id, me?.user_id])}:`;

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
