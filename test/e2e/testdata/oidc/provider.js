// An OpenID Connect provider for tests, with Keycloak's claim shapes. Its one
// argument is a file of settings, which oidc_harness_test.go writes.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import Provider from 'oidc-provider';

const { issuer, audience, clientId, redirectUris, keys, people } = JSON.parse(readFileSync(process.argv[2]));
const resource = `urn:${audience}`;
const scopes = 'openid email profile';

// The library's own pages load fonts from the internet.
const page = (body) => `<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in</title>${body}</html>`;
const signInPage = page('<form method="post"><label>Username <input name="login" autofocus></label><button>Sign in</button></form>');

const provider = new Provider(issuer, {
  clients: [{ client_id: clientId, token_endpoint_auth_method: 'none', redirect_uris: redirectUris }],
  jwks: { keys },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  ttl: { AccessToken: 600, IdToken: 600, Grant: 3600, Interaction: 600, Session: 3600 },
  claims: { email: ['email'], profile: ['preferred_username', 'realm_access', 'groups', 'workspace'] },
  findAccount: (_, sub) => people[sub] && { accountId: sub, claims: () => ({ ...people[sub], sub }) },
  extraTokenClaims: (_, token) => ({ typ: 'Bearer', azp: token.clientId, ...people[token.accountId] }),
  formats: { customizers: { jwt: (_, __, jwt) => { jwt.payload.aud = [audience, 'account']; } } },
  renderError: (ctx, { error }) => { ctx.body = page(`<p>${error}</p>`); },
  features: {
    devInteractions: { enabled: false },
    rpInitiatedLogout: { enabled: false },
    resourceIndicators: {
      defaultResource: () => resource,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: scopes, audience, accessTokenFormat: 'jwt' }),
    },
  },
});

// Anyone in people signs in by name, and consents to all.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URLSearchParams(await text(request)).get('login');
  if (!Object.hasOwn(people, accountId)) {
    response.writeHead(200, { 'content-type': 'text/html' }).end(signInPage);
    return;
  }
  const grant = new provider.Grant({ accountId, clientId });
  grant.addOIDCScope(scopes);
  grant.addResourceScope(params.resource ?? resource, scopes);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
const server = createServer((request, response) => {
  if (request.url.startsWith('/interaction/')) {
    interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
  } else {
    serve(request, response);
  }
});
server.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${server.address().port}`));
