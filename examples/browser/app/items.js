export const tidy = (name) => name.trim().replace(/\s+/g, " ");
