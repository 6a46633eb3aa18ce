// As an entry point itself, the JSON would be wrapped in a module's `default`.
module.exports = require("../src/policy/aws/endpoints.json");
