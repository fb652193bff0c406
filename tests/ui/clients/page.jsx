// The smallest page with `useChat` and approvals.
import { createRoot } from 'react-dom/client';
import { lastAssistantMessageIsCompleteWithApprovalResponses } from 'sdk';
import { useChat } from 'sdk-react';

function Page() {
  const { messages, sendMessage, addToolApprovalResponse } = useChat({
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const decide = (part, approved) => () => addToolApprovalResponse({ id: part.approval.id, approved, reason: 'Too much.' });
  return (
    <main>
      <form action={(form) => void sendMessage({ text: form.get('text') })}>
        <input name="text" />
      </form>
      {messages.flatMap((message) => message.parts).map((part, index) => (
        <p key={index}>
          {part.text}
          {part.state === 'approval-requested' && (
            <>
              <button onClick={decide(part, true)}>Approve</button>
              <button onClick={decide(part, false)}>Deny</button>
            </>
          )}
        </p>
      ))}
    </main>
  );
}

createRoot(document.body.appendChild(document.createElement('div'))).render(<Page />);
