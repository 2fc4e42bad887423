// What the server wrote into the page: where the app is mounted, who is logged in, and the reports' wording.

export const { root, me, csrf, words } = JSON.parse(document.getElementById("settings").textContent);

// A prefix for what this user's tabs share, since other users and other mounts may have the same origin.
export const realm = `roundtable:${JSON.stringify([root, me?.tenant_id, me?.user_id])}:`;
